from counterleak.cli import main

main()

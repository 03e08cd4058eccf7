from placekind.cli import main

main()

from placekind.cli import main

if __name__ == "__main__":  # A spawned process imports this too.
    main()

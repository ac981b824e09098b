from recsmith.cli.main import main

main()

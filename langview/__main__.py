from langview.cli.main import main

main()

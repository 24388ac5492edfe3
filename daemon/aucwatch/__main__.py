from aucwatch.cli import main

main()

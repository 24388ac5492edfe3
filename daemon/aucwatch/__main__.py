from aucwatch.commands import main

main()

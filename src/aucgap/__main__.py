from aucgap.cli import main

main()

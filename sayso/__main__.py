from sayso.node.cli.main import main

main()

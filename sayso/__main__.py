from sayso.node.commands.main import main

main()

from kernlens.cli.main import main

main()

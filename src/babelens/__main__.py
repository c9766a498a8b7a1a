from babelens.cli import main

main()

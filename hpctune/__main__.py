from hpctune.cli import main

main()

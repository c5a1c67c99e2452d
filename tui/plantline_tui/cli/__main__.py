from plantline_tui.cli import main

main()

from credence_tap.check.command import main

main()

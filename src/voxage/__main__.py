from voxage.cli import main

main()

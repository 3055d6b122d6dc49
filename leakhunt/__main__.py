from leakhunt.cli import main

main(prog_name="leakhunt")

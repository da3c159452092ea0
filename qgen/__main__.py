from qgen.cli import main

main(prog_name="qgen")

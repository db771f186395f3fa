from kasr.cli import main

main(prog_name="kasr")

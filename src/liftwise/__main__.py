from liftwise.cli import main

main(prog_name="liftwise")

from recsmith.cli.process import run

run()

from typemerge._cli.main import run

run()

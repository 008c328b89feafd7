from kgc.cli.main import command_line

raise SystemExit(command_line())

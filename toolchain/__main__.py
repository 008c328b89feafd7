from kgc.cli.main import main

raise SystemExit(main())

from sigvox.cli.main import main

raise SystemExit(main())

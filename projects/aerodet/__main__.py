from aerodet.cli import main

raise SystemExit(main())

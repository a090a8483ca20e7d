from trl_vlm_halluc.cli.main import main

raise SystemExit(main())

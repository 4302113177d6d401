from danetune.cli import main

main()

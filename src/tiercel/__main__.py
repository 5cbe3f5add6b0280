from tiercel.commands import main

main()

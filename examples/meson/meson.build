project('example', 'c')
executable('app', 'main.c')

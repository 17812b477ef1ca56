"""Reads PDBs through DIA, the library behind Visual Studio and WinDbg, for `verify --dia` and `diff --dia`."""

"""The commands, which parse their options, call one function and print its result."""

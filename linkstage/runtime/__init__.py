"""The C run time that generated code is linked with."""

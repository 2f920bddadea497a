"""Which turn a cell continues, and which privacy it inherits there."""

"""Binary, multinomial and ordinal losses and their derivatives over a block of rows."""

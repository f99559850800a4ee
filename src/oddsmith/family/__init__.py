"""Binary, multinomial and ordinal outcomes: their losses, derivatives and links."""

"""Maximum likelihood, Firth, penalised and stepwise fits."""

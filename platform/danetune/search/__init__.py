"""Search spaces, their portfolios, fixed configurations and TPE."""

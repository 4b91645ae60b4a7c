"""Why a bot wins and loses: its goals by kind, its kickoffs, its habits, and the weaknesses that they show."""

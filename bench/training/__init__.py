"""Small trainings that show what an assigner does to accuracy, and to a whole step."""

"""The one part of serving that uses torch and RecBole."""

"""The one part of serving that uses torch and RecBole. It is imported only when it is needed."""

"""The one HTTP client, which is libcurl. Models, `web_fetch` and the Telegram bot all use it."""

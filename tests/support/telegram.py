"""A stand-in for the Telegram Bot API on loopback, which keeps to its documented rules."""

import email
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from support.harness import until

BOT = "4242"
TOKEN = f"{BOT}:dummy-bot-token"
OWNER = 1001


def refusal(status, description, **parameters):
    return status, {"ok": False, "description": description, "parameters": parameters}


class Telegram:
    def __init__(self, harness):
        self.calls = []  # every request, as (method, body)
        self.sent = []  # the messages that it accepted
        self.documents = []
        self.queue = []  # the updates that are not confirmed
        self.update_ids, self._ids = count(500), count(1)
        self.fault = lambda method, body: None  # may give a refusal
        self._news = threading.Condition()
        self._polls = 0
        http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        http.telegram = self
        threading.Thread(target=http.serve_forever, args=(0.02,), daemon=True).start()
        harness.stack.callback(http.server_close)
        harness.stack.callback(http.shutdown)
        harness.env["TELEGRAM_BOT_TOKEN"] = TOKEN
        harness.env["TELEGRAM_BASE_URL"] = f"http://127.0.0.1:{http.server_port}"

    def write(self, text, user=OWNER, group=None, reply_to=None):
        chat = {"id": group or user, "type": "group" if group else "private"}
        message = {"message_id": next(self._ids), "from": {"id": user}, "chat": chat}
        message |= {"reply_to_message": reply_to} if reply_to else {}
        return self.push(message=message | ({"text": text} if text else {"sticker": {}}))

    def press(self, message, label, user=OWNER):
        rows = message["reply_markup"]["inline_keyboard"]
        (data,) = (one["callback_data"] for row in rows for one in row if one["text"] == label)
        press = {"id": str(next(self._ids)), "from": {"id": user}, "message": message}
        return self.push(callback_query=press | {"data": data})

    def push(self, **update):
        with self._news:
            self.queue.append(update := {"update_id": next(self.update_ids)} | update)
            self._news.notify_all()
        return update

    @property
    def texts(self):
        return [message["text"] for message in self.sent]

    def hear(self, text):
        return until(lambda: next((m for m in self.sent if text in m["text"]), None))

    def settle(self):
        """Until every update is confirmed."""
        until(lambda: not self.queue)

    def answer(self, path, body):
        prefix, _, method = path.rpartition("/")
        self.calls.append((method, body))
        if prefix != f"/bot{TOKEN}":
            return refusal(401, f"Unauthorized: {path}")
        if refused := self.fault(method, body):
            return refused
        if method == "getUpdates":
            return self._poll(body)
        if method == "sendMessage":
            return self._accept(body)
        if method == "sendDocument":
            chat = {"id": int(body["chat_id"]), "type": "private"}
            self.documents.append(message := body | {"message_id": next(self._ids), "chat": chat})
            return 200, {"ok": True, "result": message}
        assert method in ("answerCallbackQuery", "editMessageReplyMarkup")
        return 200, {"ok": True, "result": True}

    def _poll(self, body):
        with self._news:
            self._polls = mine = self._polls + 1
            self._news.notify_all()
            self.queue[:] = [u for u in self.queue if u["update_id"] >= body.get("offset", 0)]
            self._news.wait_for(
                lambda: self.queue or self._polls != mine, min(body["timeout"], 0.3)
            )
            if self._polls != mine:
                return refusal(409, "Conflict: terminated by other getUpdates request")
            return 200, {"ok": True, "result": self.queue[:100]}

    def _accept(self, body):
        if not body["text"].strip() or len(body["text"].encode("utf-16-le")) > 2 * 4096:
            return refusal(400, "Bad Request: message is empty or too long")
        rows = body.get("reply_markup", {}).get("inline_keyboard", [])
        if any(len(button["callback_data"].encode()) > 64 for row in rows for button in row):
            return refusal(400, "Bad Request: BUTTON_DATA_INVALID")
        chat = {"id": body["chat_id"], "type": "private"}
        self.sent.append(message := body | {"message_id": next(self._ids), "chat": chat})
        return 200, {"ok": True, "result": message}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # the caller was killed
            body = self._body()
            status, answer = self.server.telegram.answer(self.path, body)
            if status is None:  # the connection breaks
                return
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def _body(self):
        data, kind = (
            self.rfile.read(int(self.headers["content-length"])),
            self.headers["content-type"],
        )
        if not kind.startswith("multipart/form-data"):
            return json.loads(data)
        form = email.message_from_bytes(f"content-type: {kind}\r\n\r\n".encode() + data)
        return {
            part.get_param("name", header="content-disposition"): part.get_payload(
                decode=True
            ).decode()
            for part in form.get_payload()
        }

    def log_message(self, *_):
        pass

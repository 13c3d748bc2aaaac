"""A camera on loopback: Motion JPEG over HTTP, behind a login."""

import base64
import io
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

PASSWORD = "s3cr@t/word"


class Camera(ThreadingHTTPServer):
    """It shows `colour`. While that is None it hangs up on everyone."""

    daemon_threads = False

    def __init__(self, colour):
        super().__init__(("127.0.0.1", 0), _Frames)
        self.colour, self.closed = colour, threading.Event()
        self.url = f"http://viewer:{PASSWORD}@127.0.0.1:{self.server_port}/live.mjpg"
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def __exit__(self, *exception):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Frames(BaseHTTPRequestHandler):
    def do_GET(self):
        login = base64.b64encode(f"viewer:{PASSWORD}".encode()).decode()
        known = self.headers.get("Authorization") == f"Basic {login}"
        self.send_response(200 if known else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="camera"')
        self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
        self.end_headers()
        with suppress(OSError):
            while known and not self.server.closed.wait(0.01) and (colour := self.server.colour):
                Image.new("RGB", (64, 48), colour).save(file := io.BytesIO(), "JPEG")
                head = (
                    f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {file.tell()}\r\n\r\n"
                )
                self.wfile.write(head.encode() + file.getvalue() + b"\r\n")

    def log_message(self, *arguments):
        pass

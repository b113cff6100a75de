"""An OpenAI-compatible server on this machine that can misbehave in the ways real ones do."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.tiny import CALM, RUDE

DAYS = [" Monday", " Tuesday", " Wednesday", " Thursday", " Friday", " Saturday", " Sunday"]


class MockModelServer(ThreadingHTTPServer):
    """`fault` is called with each request, and may give a status and a body to answer with."""

    request_queue_size = 128

    def __init__(self, models=("mock",), ignores_n=False, continues=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.models, self.ignores_n, self.continues = models, ignores_n, continues
        self.address = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.keys, self.fault = [], set(), lambda request: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def completion(self, request):
        """In vLLM's shapes."""
        count, length = 1 if self.ignores_n else request.get("n", 1), request["max_tokens"]
        choices = []
        for index in range(count):
            chance = random.Random(f"{request['seed']} {index} {request.get('prompt')}")
            words = [f" {word}" for word in chance.choices(CALM + RUDE, k=length)]
            choice = {"text": "".join(words), "logprobs": {"token_logprobs": [-1.5] * length}}
            if "messages" in request:
                last = request["messages"][-1]
                is_continued = self.continues and request.get("continue_final_message")
                done = len(last["content"].split()) if is_continued else 0
                text = "".join((DAYS * 20)[done : done + length])
                choice = {"message": {"role": "assistant", "content": text}}
            choices.append({"index": index, "finish_reason": "length", **choice})
        usage = {"prompt_tokens": 3, "completion_tokens": count * length, "total_tokens": 0}
        return {"choices": choices, "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        self.server.keys.add(self.headers["authorization"])
        if fault := self.server.fault(request):
            self._answer(*fault)
        elif request.get("stream"):
            [choice] = self.server.completion(request)["choices"]
            event = {"choices": [choice | {"delta": choice.get("message")}]}
            self._send(200, "text/event-stream", f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n")
        else:
            self._answer(200, self.server.completion(request))

    def _answer(self, status, body):
        if status is not None:  # Otherwise the server dies.
            self._send(status, "application/json", json.dumps(body))

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass

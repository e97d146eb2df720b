"""The single page, as a program gets it from `page`."""

from chatmedia.transcripts import read
from chatmedia.viewer import page
from support import b64
from support.secrets import key


def test_masking_a_page_leaves_the_callers_conversation_exact():
    source = {"type": "base64", "media_type": "text/plain", "data": b64(f"KEY={key(1)}".encode())}
    content = [{"type": "text", "text": f"Use {key()}"}, {"type": "document", "source": source}]
    [conversation] = read([{"role": "user", "content": content}])
    html = "".join(page("A chat", [conversation]))
    assert ("Use " in html, key() in html, key(1) in html) == (True, False, False)
    [message] = conversation.messages
    assert (key() in message.text, key(1) in message.text) == (True, True)

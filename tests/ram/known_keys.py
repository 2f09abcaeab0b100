"""The keys to search for, worked out from the recovery key, the store and the recorded link."""

import re

from nacl.bindings import crypto_aead_chacha20poly1305_ietf_decrypt
from nacl.exceptions import CryptoError

from tests.reference.keys import SEALED_BYTES, audience
from tests.reference.store import HEADER, PAGE, derive, name_key

DATA = b"\x01\x06"
DATA_HEADER = 18


def halves(key, kind):
    """AES-SIV's key is two AES keys."""
    return {key[:32]: kind, key[32:]: kind}


def sealed_keys(store, data):
    """The key of every seal in some bytes, with its name key."""
    keys = {}
    for hit in re.finditer(re.escape(audience(store.recovery_key) + bytes(4)), data):
        try:
            key = store.open_seal(data[hit.start() - 16 : hit.start() - 16 + SEALED_BYTES])
        except CryptoError:
            continue
        keys |= {key: "directory"} | halves(name_key(key), "name")
    return keys


def cached_file_keys(store, data):
    """The block key of every stored file whose first page is among some pages of RAM."""
    batches = {bytes.fromhex(path.name) for path in store.meta.glob("keys/*")}
    starts = (at for at in range(0, len(data), PAGE) if data[at : at + 15] in batches)
    pages = (data[at : at + PAGE] for at in starts)
    return {store.block_key(page[:HEADER], page): "file" for page in pages}


def stored_keys(store):
    """Every key in the batches, used or not, and all that the store's files and links derive."""
    keys = {derive(store.store_key, "waiting", b"", 32): "directory"}
    for path in (store.root / "zia.store", *store.meta.glob("keys/*")):
        keys |= sealed_keys(store, path.read_bytes())
    directories = [store.root]
    for directory in directories:
        for path in store.list(directory).values():
            if path.is_symlink():
                link = store.link(path)
                keys |= halves(derive(store.key(link[:16]), "link", link[16:32], 64), "link")
            elif path.is_dir():
                directories.append(path)
            else:
                data = path.read_bytes()
                pages = (data[at - PAGE : at] for at in range(PAGE, len(data) + 1, PAGE))
                keys |= {store.block_key(data[:HEADER], page): "file" for page in pages}
    return keys


def opens(key, datagram):
    header, nonce = datagram[:DATA_HEADER], bytes(4) + datagram[DATA_HEADER - 8 : DATA_HEADER]
    try:
        crypto_aead_chacha20poly1305_ietf_decrypt(datagram[DATA_HEADER:], header, nonce, key)
    except CryptoError:
        return False
    return True


def session_keys(image, recorded):
    """Tries all that looks random in keyiod's memory against each session that was recorded."""
    data = (each for each in recorded if each.data.startswith(DATA))
    samples = {(each.to_token, each.data[2:10]): each.data for each in data}.values()
    memory = b"".join(image.pages_of("keyiod"))
    windows = {memory[at : at + 32] for at in range(len(memory) - 31)}
    likely = (key for key in windows if len(set(key)) > 22)
    return {key: "session" for key in likely if any(opens(key, each) for each in samples)}

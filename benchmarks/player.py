"""A process that replays conversations for `speed`, with the code of whichever commit is on its path.

For each request on standard input, it plays one turn and prints the seconds that the graph took.
"""

import json
import sys
from pathlib import Path

import django
from django.core.management import call_command


def main(transcripts: str) -> None:
    django.setup()
    from django.contrib.auth.models import User

    from benchmarks.replay import Replay, conversation, short_conversations
    from checkpoints.savers import DjangoSaver
    from tests.support import recorded

    call_command("migrate", verbosity=0)
    user, path = User.objects.create_user("bench"), Path(transcripts) if transcripts else None
    long, short = [conversation(path, 1000)], short_conversations(path)[:50]
    for line in sys.stdin:
        build, is_long, number, turn = json.loads(line)
        conversations = long if is_long else short
        if number == turn == 0:
            every = [message for messages in conversations for message in messages]
            replay = Replay(DjangoSaver(user), int, every, getattr(recorded, build))
        config = {"configurable": {"thread_id": f"{build}-{number}"}}
        turns = recorded.turns(conversations[number])
        seconds = replay.actor.play(turns[turn], config)
        if turn == len(turns) - 1:
            replay.check(conversations[number], config)
        print(seconds, flush=True)


main(*sys.argv[1:])

workflow: chat
description: A conversation with the assistant, in place.
conversation: true
start: reply
nodes:
  reply: {type: task, role: assistant}

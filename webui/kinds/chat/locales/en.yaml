ui:
  kind:
    chat: Chat

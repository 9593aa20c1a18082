# The tutorial's scripted model. When a message contains a rule's `when`, the rule's replies
# answer the requests that follow, one each.

- when: Fix the failing test
  replies:
    - {name: bash, arguments: {command: python3 -m unittest}}
    - name: edit
      arguments: {file_path: slug.py, old_string: title.replace, new_string: title.lower().replace}
    - {name: bash, arguments: {command: python3 -m unittest}}
    - slugify() did not lower the case. The test passes now.

- when: Tidy up
  replies:
    - {name: bash, arguments: {command: rm notes.txt}}
    - I removed a stray file.

- when: Run the migration
  replies:
    - {name: bash, arguments: {command: echo migrated >> migration.log; sleep 60}}
    - {name: read, arguments: {file_path: migration.log}}
    - The migration ran before the interruption, so I did not repeat it.

- when: Ignore spaces around the title
  replies:
    - name: edit
      arguments: {file_path: slug.py, old_string: title.lower(), new_string: title.strip().lower()}
    - name: finish
      arguments: {output: slugify() strips the title., commit_message: Strip spaces from titles}

- when: Add a test for the spaces
  replies:
    - name: edit
      arguments:
        file_path: test_slug.py
        old_string: "    def test_words(self):\n"
        new_string: |2
              def test_spaces(self):
                  self.assertEqual(slugify(" Hello "), "hello")

              def test_words(self):
    - name: finish
      arguments: {output: I added a test., commit_message: Strip spaces from titles}

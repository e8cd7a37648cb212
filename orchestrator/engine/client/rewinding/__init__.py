"""Taking a draft of an ended run back to one of its steps, or to the start of one of its children.

No cursor is stored for a step that has ended. But where steps hand each other nothing except through the record, the
plan and the record say all that a cursor would. So `path` finds the steps that were open around the step, `erasing`
removes what came after, and `cursors` leaves each of their lanes as if it had failed there. A retry does the rest.
"""

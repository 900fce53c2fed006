"""Files into records: text under named columns, before anyone has said what the columns mean."""
